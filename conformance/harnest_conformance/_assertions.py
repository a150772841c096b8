"""Makes a case's plain `assert` say what was expected, and what there was instead.

Cases are rewritten as they are imported, so a failure reads the same from the command line and
from any test runner, and the suite needs none. They write `assert actual == expected`.
"""

import ast
import operator
import pprint
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

_LONGEST = 1200
_HERE = "_assertions_"

# By operator: the test, and how to say what was expected of the value under test.
_OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "Eq": (operator.eq, ""),
    "NotEq": (operator.ne, "anything but "),
    "Is": (operator.is_, "the very object "),
    "IsNot": (operator.is_not, "anything but "),
    "Lt": (operator.lt, "less than "),
    "LtE": (operator.le, "at most "),
    "Gt": (operator.gt, "more than "),
    "GtE": (operator.ge, "at least "),
    "In": (operator.contains, "something that contains "),
    "NotIn": (lambda whole, part: part not in whole, "something without "),
}
_FUNCTIONS = {"isinstance": "an instance of ", "identical": "with these very types, "}


class Mismatch(AssertionError):
    def __init__(self, expected: str, actual: str, note: object = "") -> None:
        self.expected, self.actual, self.note = expected, actual, str(note)
        super().__init__(f"expected {expected}, but got {actual}" + (f" ({note})" if note else ""))


def compared(how: str, actual: Any, expected: Any) -> tuple[str, str] | None:
    test, words = _OPERATORS[how]
    return None if test(actual, expected) else _contrast(words, expected, actual)


def called(test: Any, words: str, actual: Any, expected: Any) -> tuple[str, str] | None:
    return None if test(actual, expected) else _contrast(words, expected, actual)


def held(source: str, wanted: bool, value: Any) -> tuple[str, str] | None:
    if bool(value) is wanted:
        return None
    return f"{source} to be {str(wanted).lower()}", _excerpt(pprint.pformat(value), 0)


def _contrast(words: str, expected: Any, actual: Any) -> tuple[str, str]:
    one, other = (pprint.pformat(each, width=88, sort_dicts=False) for each in (expected, actual))
    pairs = enumerate(zip(one, other, strict=False))
    parting = next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
    return words + _excerpt(one, parting), _excerpt(other, parting)


def _excerpt(text: str, around: int) -> str:
    if len(text) <= _LONGEST:
        return text
    start = max(0, around - _LONGEST // 4)
    end = start + _LONGEST
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        """No expression holds a statement, and every process of the suite waits for this walk."""
        return node if isinstance(node, ast.expr | ast.arguments) else super().visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """To `if found := check(...): raise Mismatch(*found, note)`."""
        found = ast.Starred(ast.Name("_found_", ast.Load()), ast.Load())
        error = _call("Mismatch", found, *filter(None, [node.msg]))
        test = ast.NamedExpr(ast.Name("_found_", ast.Store()), _check(node.test))
        rewritten = ast.copy_location(ast.If(test, [ast.Raise(error)], []), node)
        return ast.fix_missing_locations(rewritten)


def _check(test: ast.expr) -> ast.expr:
    """An expression that gives `None` if `test` holds, and else the expected and the actual."""
    match test:
        case ast.BoolOp(ast.And(), parts):
            return ast.BoolOp(ast.Or(), [_check(part) for part in parts])
        case ast.Compare(left, [how, *later], [middle, *rest]) if later:
            kept = f"_operand_{len(later)}_"  # So that it is evaluated once.
            first = ast.Compare(left, [how], [ast.NamedExpr(ast.Name(kept, ast.Store()), middle)])
            others = ast.Compare(ast.Name(kept, ast.Load()), later, rest)
            return ast.BoolOp(ast.Or(), [_check(first), _check(others)])
        case ast.Compare(left, [ast.In() | ast.NotIn() as how], [right]):
            return _call("compared", ast.Constant(type(how).__name__), right, left)
        case ast.Compare(left, [how], [right]):
            return _call("compared", ast.Constant(type(how).__name__), left, right)
        case ast.Call(ast.Name(name) as function, [left, right], []) if name in _FUNCTIONS:
            return _call("called", function, ast.Constant(_FUNCTIONS[name]), left, right)
        case ast.UnaryOp(ast.Not(), inner):
            return _call("held", ast.Constant(ast.unparse(inner)), ast.Constant(False), inner)
    return _call("held", ast.Constant(ast.unparse(test)), ast.Constant(True), test)


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_HERE, ast.Load()), name, ast.Load())
    return ast.Call(function, list(arguments), [])


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Always from the source: cached bytecode would be that of the plain module."""
        tree = _Rewriter().visit(ast.parse(self.get_data(self.path), self.path))
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)[_HERE] = sys.modules[__name__]
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(self._prefix) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def rewrite_asserts_in(package: str) -> None:
    """For the modules of `package` that are imported from now on."""
    sys.meta_path.insert(0, _Finder(package))
