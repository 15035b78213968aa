"""Fixed sets of names that a YAML is checked against."""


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
