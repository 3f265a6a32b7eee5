from gradops._ext import Fused

scan: Fused[None]
