from gradops._ext import Fused

scatter: Fused[None]
