"""The names that a YAML is checked against."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: In order of precedence.
KINDS = (
    "runtime",
    "portable",
    "supported",
    "structured",
    "host",
    "reference",
    "python",
    "decompose",
    "autograd",
    "composite",
)

#: The kinds whose kernels are static members of the backend's class.
CLASS_KINDS = ("supported", "host", "autograd", "composite")

#: Where host kernels are registered. No tensor has this key, so only a reference launch gets there.
HOST_KEY = "PrivateUse2"

#: The sections for layouts other than dense, and the prefix of their dispatch keys.
LAYOUTS = {"sparse_coo": "Sparse", "sparse_compressed": "SparseCsr", "nested": "NestedTensor"}

#: The overloads in csrc/include/openreg/runtime_kernels.h.
RUNTIME_OPS = _words("""
    empty.memory_format empty_strided _efficientzerotensor resize_ set_
    set_.source_Storage_storage_offset _has_compatible_shallow_copy_type record_stream copy_
    _copy_from _copy_from_and_resize _local_scalar_dense
""")

DTYPES = _words("""
    bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    float8_e8m0fnu float4_e2m1fn_x2
""")

TORCH_DEVICE_TYPES = _words("""
    cpu cuda fpga hip hpu ideep ipu lazy maia meta mkldnn mps mtia opencl opengl privateuseone
    ve vulkan xla xpu
""")

CPP_KEYWORDS = _words("""
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval
    constexpr constinit continue decltype default delete do double dynamic_cast else enum
    explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct
    switch template this thread_local throw true try typedef typeid typename union unsigned
    using virtual void volatile wchar_t while xor xor_eq
""")


def problem_with_device_name(name: str) -> str | None:
    if not re.fullmatch(r"[a-z]+(_[a-z]+)*", name):
        return (
            f"PyTorch cannot parse {name!r} as a device. Use a name of lower-case letters and "
            "underscores, as in 'my_device'."
        )
    if name in TORCH_DEVICE_TYPES:
        return f"PyTorch has its own '{name}'. Use another name."
    if name in CPP_KEYWORDS or name in ("native", "redispatch", "symint"):
        return f"'{name}' is taken in C++, where it would name a namespace. Use another name."
    return None
