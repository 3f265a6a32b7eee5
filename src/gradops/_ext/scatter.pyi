from gradops._ext import Fused

direct: Fused[None]
grouped: Fused[None]
