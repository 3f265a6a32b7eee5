from gradops._ext import Fused

scatter: Fused[None]

def suits(length: int, count: int, row: int, real_size: int) -> bool: ...
