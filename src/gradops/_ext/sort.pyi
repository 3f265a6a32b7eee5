from gradops._core.backend import HostArray
from gradops._ext import Fused

sort: Fused[HostArray]
