"""Let a vectorised loop call a function of plain numbers, for each lane that needs it.

LLVM vectorises no loop with a call in it, unless the function lists variants that take vectors and
a mask. With these, a sampler's rare slow path does not keep its fast one out of vector lanes.
"""

from collections.abc import Sequence

#: Ends the name of a variant.
VARIANT = ".lanes"
_WIDTHS = 2, 4, 8
_PURE = "nounwind willreturn memory(none)"


def plain_name_of(symbol: str) -> str:
    return f"{symbol}.plain"


def lane_calls(symbol: str, result: str, arguments: Sequence[str]) -> str:
    """LLVM's text of `plain_name_of(symbol)`, for a function of Numba's that only computes.

    `result` and `arguments` are LLVM's names of types.
    """
    plain = plain_name_of(symbol)
    given = ", ".join(f"{kind} %a{k}" for k, kind in enumerate(arguments))
    variants = (
        f"_ZGV_LLVM_M{n}{'v' * len(arguments)}_{plain}({plain}{n}{VARIANT})" for n in _WIDTHS
    )
    return f"""
declare i32 @{symbol}(ptr, ptr, {", ".join(arguments)})
define linkonce_odr {result} @{plain}({given}) noinline {_PURE}
        "vector-function-abi-variant"="{",".join(variants)}" {{
  %place = alloca {result}
  call i32 @{symbol}(ptr %place, ptr null, {given}) alwaysinline
  %result = load {result}, ptr %place
  ret {result} %result
}}""" + "".join(_variant(plain, result, arguments, n) for n in _WIDTHS)


def _variant(plain: str, result: str, arguments: Sequence[str], n: int) -> str:
    """It is weak, so that it is kept until the loop is vectorised."""
    numbered, results = [*enumerate(arguments)], f"<{n} x {result}>"
    vectors = ", ".join(f"<{n} x {kind}> %v{k}" for k, kind in numbered)
    items = (f"%a{k} = extractelement <{n} x {kind}> %v{k}, i{n} %lane" for k, kind in numbered)
    return f"""
define weak_odr {results} @{plain}{n}{VARIANT}({vectors}, <{n} x i1> %mask) alwaysinline {_PURE} {{
first:
  %all = bitcast <{n} x i1> %mask to i{n}
  %has_any = icmp ne i{n} %all, 0
  br i1 %has_any, label %each, label %last, !prof !{{!"branch_weights", i32 1, i32 1000}}
each:
  %left = phi i{n} [%all, %first], [%rest, %each]
  %before = phi {results} [zeroinitializer, %first], [%after, %each]
  %lane = call i{n} @llvm.cttz.i{n}(i{n} %left, i1 true)
  {" ".join(items)}
  %one = call {result} @{plain}({", ".join(f"{kind} %a{k}" for k, kind in numbered)})
  %after = insertelement {results} %before, {result} %one, i{n} %lane
  %less = sub i{n} %left, 1
  %rest = and i{n} %left, %less
  %has_more = icmp ne i{n} %rest, 0
  br i1 %has_more, label %each, label %last
last:
  %found = phi {results} [zeroinitializer, %first], [%after, %each]
  ret {results} %found
}}
declare i{n} @llvm.cttz.i{n}(i{n}, i1)
"""
