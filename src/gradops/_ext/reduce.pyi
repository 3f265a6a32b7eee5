from gradops._ext import Fused

reduce: Fused[None]
divide: Fused[None]
