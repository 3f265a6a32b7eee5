"""Builds most kernels once per SIMD level. All other metadata is in pyproject.toml."""

import os
import platform
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

EXT = Path("src/gradops/_ext")
HEADERS = [*EXT.glob("*/*.h"), *Path("cl").glob("*/*.cl")]  # some of those are C too
# The slowest to compile come first, so that no core is left waiting for one at the end.
AT_EACH_LEVEL = (
    *("scan/cumsum", "reduce/sum", "index/scatter_table", "index/scatter_sorted"),
    *("index/scatter_sparse", "recurrence/recurrence", "mask/compress", "copy/copy"),
    *(
        "segment/pool",
        "segment/softmax",
        "segment/softmax_table",
        "segment/dot_rows",
        "segment/counts",
        "reduce/extremes",
        "mask/choose",
    ),
    *("index/scatter_columns", "index/gather", "index/resolve"),
)
# For `make test-sanitizers`: instrumented kernels, at the levels that this processor can run.
SANITIZE = os.environ.get("GRADOPS_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow"] if SANITIZE else []

AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mf16c", "-mfma", "-mpopcnt"]
LEVELS: dict[str, list[str]] = {"portable": []}
if sysconfig.get_platform().endswith("x86_64") and platform.architecture()[0] == "64bit":
    LEVELS["avx2"] = AVX2
    LEVELS["avx512"] = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]

# No contraction into fused multiply-adds: every level must round alike. A spurious floating-point
# flag does no harm, and a compiler that must avoid them does not vectorise a loop with a choice.
EXACT = ["-O3", "-g0", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-trapping-math"]
FLAGS = EXACT
OPENMP = "-fopenmp"
# Their loops are left to the compiler, which has to be told to use the widest vectors.
LEFT_TO_COMPILER = (
    "recurrence",
    "softmax",
    "softmax_table",
    "pool",
    "dot_rows",
    "extremes",
    "choose",
    "counts",
)
WIDEST = ["-mprefer-vector-width=512"]
# GCC 12 fuses complex products, whatever it is told, if it may put both parts in one vector.
UNFUSED = ["-fno-tree-slp-vectorize"]

MACROS: list[tuple[str, str | None]] = [
    ("Py_LIMITED_API", "0x030B0000"),
    ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
    ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
]
if SANITIZE:
    # Forced inlining of instrumented code would take several times as long to compile.
    FLAGS = [*EXACT, *SANITIZERS, "-Og", "-g1", "-fno-sanitize-recover=all", "-fno-wrapv"]
    LEVELS = {
        level: flags
        for level, flags in LEVELS.items()
        if not flags or level in Path("/proc/cpuinfo").read_text()
    }
else:
    # Kernels specialise by passing constants to inline functions, so inlining is not optional.
    MACROS.append(("CYTHON_INLINE", "inline __attribute__((always_inline))"))

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        f"gradops._ext.{name.replace('/', '.')}",
        [str(source)],
        include_dirs=[str(EXT), "cl", numpy.get_include()],
        depends=sorted(str(header) for header in HEADERS),
        define_macros=MACROS,
        extra_compile_args=FLAGS + flags,
        extra_link_args=[*SANITIZERS],
        py_limited_api=True,
    )


def translate(extensions: list[Extension]) -> list[Extension]:
    """The memoryview support code is built once, as a module of its own, to save build time."""
    return cythonize(
        extensions,
        build_dir="build/translated",
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name="gradops._ext.cython_support",
        nthreads=os.cpu_count() if sys.platform == "linux" else 0,
    )


def at_level(name: str, level: str) -> Extension:
    """The levels of a module differ only in the compiler's flags, and in their names."""
    translated = Path("build/translated", EXT, f"{name}.c")
    stem = translated.stem
    source = translated.with_stem(f"{stem}_{level}")
    if not source.exists():
        source.write_text(f'#define PyInit_{stem} PyInit_{source.stem}\n#include "{stem}.c"\n')
    flags = LEVELS[level] + (UNFUSED if stem == "recurrence" else [])
    flags += WIDEST if level == "avx512" and stem in LEFT_TO_COMPILER else []
    module = extension(f"{name}_{level}", source, flags)
    module.depends.append(str(translated))
    return module


def all_extensions() -> list[Extension]:
    sources = {f"{path.parent.name}/{path.stem}": path for path in sorted(EXT.glob("*/*.pyx"))}
    support = extension("cython_support", Path("build/translated/cython_support.c"), [])
    translated = translate([*(extension(*each, []) for each in sources.items()), support])
    levelled = {f"gradops._ext.{name.replace('/', '.')}" for name in AT_EACH_LEVEL}
    plain = [module for module in translated if module.name not in levelled]
    return [at_level(name, level) for name in AT_EACH_LEVEL for level in LEVELS] + plain


class BuildWithOpenMP(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        if self.has_openmp():
            for each in self.extensions:
                each.extra_compile_args.append(OPENMP)
                each.extra_link_args.append(OPENMP)
        else:
            print("gradops: building without OpenMP; kernels will use one thread", file=sys.stderr)
        super().build_extensions()

    def has_openmp(self) -> bool:
        # On macOS, a second OpenMP runtime beside PyTorch's can crash the process.
        if os.environ.get("GRADOPS_OPENMP", "0" if sys.platform == "darwin" else "1") == "0":
            return False
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=[OPENMP])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=[OPENMP])
            except (CompileError, LinkError):
                return False
        return True


setup(
    packages=[*find_packages("src"), "gradops.cl"],
    ext_modules=all_extensions(),
    cmdclass={"build_ext": BuildWithOpenMP},
    options={
        "bdist_wheel": {"py_limited_api": "cp311"},
        "build": {"build_base": "build/sanitized" if SANITIZE else "build"},
    },
)
