"""Parsing of JMESPath expressions and their compilation to closures.

The library's interpreter costs more per record than both models do, so only uncommon node types are delegated to it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jmespath
import regex
from jmespath.exceptions import JMESPathError
from jmespath.lexer import Lexer
from jmespath.visitor import TreeInterpreter

from models.mapping.functions import MappingFunctions
from models.records.coercion import parse_boolean

type Node = Any  # a node of jmespath's AST: a dict with "type", "children" and usually "value"
type Getter = Callable[[Any], Any]
type Predicate = Callable[[Any], bool]

WHOLE_RECORD = "@"  # what `iter_root_fields` yields for an expression that reads every field

_FUNCTIONS = MappingFunctions()
_INTERPRETER = TreeInterpreter(jmespath.Options(custom_functions=_FUNCTIONS))
_KEYWORD_LITERALS = ("true", "false", "null")
_NUMBER_TYPES = (int, float)
_CHAIN_TYPES = ("subexpression", "index_expression", "pipe")
# Only the first child of these node types is evaluated against the record itself.
_LEFT_ROOTED_TYPES = (*_CHAIN_TYPES, "projection", "filter_projection", "value_projection")


def parse_expression(expression: str) -> Node:
    """Parse `expression`, or raise `ValueError`. A column title such as `Message Body` needs no quotes."""
    if expression not in _KEYWORD_LITERALS and regex.fullmatch(r"\w[\w -]*", expression):
        return build_field_node(expression)
    try:
        return _normalize_node(jmespath.compile(_quote_keywords(expression)).parsed)
    except RecursionError:
        raise ValueError("the expression is nested too deeply") from None


def build_field_node(name: str) -> Node:
    """Return the AST node that reads the field `name`."""
    return {"type": "field", "value": name, "children": []}


def _quote_keywords(expression: str) -> str:
    """Put backticks around `true`, `false` and `null`. The AST does not distinguish them from quoted field names."""
    jmespath.compile(expression)  # a syntax error must quote the user's own expression
    tokens: list[Any] = list(Lexer().tokenize(expression))
    for index, token in reversed(list(enumerate(tokens))):
        if token["type"] == "unquoted_identifier" and token["value"] in _KEYWORD_LITERALS:
            is_field_name = tokens[index - 1]["type"] == "dot" or tokens[index + 1]["type"] == "colon"
            if not is_field_name:
                expression = f"{expression[: token['start']]}`{token['value']}`{expression[token['end'] :]}"
    return expression


def _normalize_node(node: Node) -> Node:
    """Rewrite the AST so that `!a.b` is `!(a.b)`, and validate function calls.

    JMESPath parses the negation as `(!a).b`, and detects an invalid call only during evaluation.
    """
    if not isinstance(node, dict):
        return node
    if node["type"] == "subexpression" and node["children"][0]["type"] == "not_expression":
        negation, *other_children = node["children"]
        operand = node | {"children": negation["children"] + other_children}
        return negation | {"children": [_normalize_node(operand)]}
    if node["type"] == "function_expression":
        _validate_call(node["value"], len(node["children"]))
    return node | {"children": list(map(_normalize_node, node["children"]))}


def _validate_call(function_name: str, argument_count: int) -> None:
    if function_name not in _FUNCTIONS.FUNCTION_TABLE:
        raise JMESPathError(f"there is no function {function_name}()")
    signature = _FUNCTIONS.FUNCTION_TABLE[function_name]["signature"]
    expected_count = len(signature)
    if argument_count < expected_count or (argument_count > expected_count and not signature[-1].get("variadic")):
        raise JMESPathError(f"{function_name}() takes {expected_count} arguments, not {argument_count}")


def iter_root_fields(node: Node) -> Iterator[str]:
    """Yield the top-level record fields that the expression reads."""
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] in ("current", "identity"):
        yield WHOLE_RECORD
    elif node["type"] not in ("expref", "slice"):
        children = node["children"][:1] if node["type"] in _LEFT_ROOTED_TYPES else node["children"]
        for child in children:
            yield from iter_root_fields(child)


def iter_field_names(node: Node) -> Iterator[str]:
    """Yield the name of every field that the expression reads, at any depth."""
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] != "slice":
        for child in node["children"]:
            yield from iter_field_names(child)


def compile_getter(node: Node) -> Getter:
    """Compile `node` to a function that evaluates it against a value."""
    match node:
        case {"type": "literal", "value": literal}:
            return lambda _: literal
        case {"type": "field", "value": name}:
            return lambda value: value.get(name) if type(value) is dict else None
        case {"type": node_type} if node_type in _CHAIN_TYPES:
            return _compile_chain(_flatten_chain(node))
        case {"type": "or_expression", "children": [left, right]}:
            return _compile_or(compile_getter(left), compile_getter(right))
        case {"type": "and_expression", "children": [left, right]}:
            return _compile_and(compile_getter(left), compile_getter(right))
        case {
            "type": "comparator",
            "value": "eq" | "ne" as operator,
            "children": [left, {"type": "literal", "value": str(expected)}],
        }:
            get_operand = compile_getter(left)
            is_equality = operator == "eq"
            return lambda value: (get_operand(value) == expected) is is_equality
        case {"type": "function_expression", "value": name, "children": children}:
            argument_getters = list(map(compile_getter, children))
            return lambda value: _FUNCTIONS.call_function(name, [getter(value) for getter in argument_getters])
    return lambda value: _INTERPRETER.visit(node, value)


def _compile_or(get_left: Getter, get_right: Getter) -> Getter:
    def evaluate_or(value: Any) -> Any:
        left = get_left(value)
        return left if left or type(left) in _NUMBER_TYPES else get_right(value)  # 0 is truthy in JMESPath

    return evaluate_or


def _compile_and(get_left: Getter, get_right: Getter) -> Getter:
    def evaluate_and(value: Any) -> Any:
        left = get_left(value)
        return get_right(value) if left or type(left) in _NUMBER_TYPES else left  # 0 is truthy in JMESPath

    return evaluate_and


def _flatten_chain(node: Node) -> list[Node]:
    if node["type"] not in _CHAIN_TYPES:
        return [node]
    return [step for child in node["children"] for step in _flatten_chain(child)]


def _compile_chain(steps: list[Node]) -> Getter:
    if all(step["type"] in ("field", "index") for step in steps):
        return _compile_path(steps)
    getters = list(map(compile_getter, steps))

    def evaluate_chain(value: Any) -> Any:
        for getter in getters:
            value = getter(value)
        return value

    return evaluate_chain


def _compile_path(steps: list[Node]) -> Getter:
    """Compile a chain of field and index lookups, such as `a.b[0]`, without a function call per step."""
    lookups = [(step["value"], dict if step["type"] == "field" else list) for step in steps]

    def evaluate_path(value: Any) -> Any:
        for key, container_type in lookups:
            if type(value) is not container_type:
                return None
            try:
                value = value[key]
            except LookupError:
                return None
        return value

    return evaluate_path


def compile_predicate(node: Node, text_node: Node) -> Predicate:
    """Compile `node` as a condition, in which values such as "true", "No", 1 and "0" are booleans.

    `text_node`, the mapping's expression for the text, is exempt: `where: body` must not skip the reply "No".
    """
    match node:
        case {"type": "not_expression", "children": [child]}:
            predicate = compile_predicate(child, text_node)
            return lambda value: not predicate(value)
        case {"type": "or_expression", "children": children}:
            left, right = (compile_predicate(child, text_node) for child in children)
            return lambda value: left(value) or right(value)
        case {"type": "and_expression", "children": children}:
            left, right = (compile_predicate(child, text_node) for child in children)
            return lambda value: left(value) and right(value)
        case {"type": "comparator", "value": "eq" | "ne"}:
            return _compile_equality(node)
    getter = compile_getter(node)
    if node == text_node:
        return lambda value: bool(getter(value))

    def is_truthy(value: Any) -> bool:
        result = getter(value)
        if type(result) is bool:
            return result
        return result is not None and bool(_coerce_boolean(result))

    return is_truthy


def _compile_equality(node: Node) -> Predicate:
    """Compile `==` or `!=`. If one operand is a boolean literal, coerce the other to a boolean."""
    for operand, literal in (node["children"], reversed(node["children"])):
        if literal["type"] == "literal" and str(literal["value"]).lower() in ("true", "false"):
            return _compile_boolean_comparison(operand, _coerce_boolean(literal["value"]), node["value"])
    return compile_getter(node)


def _compile_boolean_comparison(operand: Node, expected: bool, operator: str) -> Predicate:
    get_operand = compile_getter(operand)
    if operator == "eq":
        return lambda value: _coerce_boolean(get_operand(value)) is expected
    return lambda value: _coerce_boolean(get_operand(value)) is not expected


def _coerce_boolean(value: Any) -> Any:
    """Return the boolean that a string or an integer represents, or else `value` unchanged."""
    if type(value) not in (str, int):
        return value
    boolean = parse_boolean(str(value).strip())
    return value if boolean is None else boolean
