from gradops._ext import Fused

resolve: Fused[bool]
gather: Fused[bool]
