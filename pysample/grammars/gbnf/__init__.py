"""llama.cpp's GBNF, translated into Lark with the same language."""

from pysample.grammars.gbnf import rewrites
from pysample.grammars.gbnf.extent import check_extent
from pysample.grammars.gbnf.lexemes import with_lexemes
from pysample.grammars.gbnf.nodes import Kind, nodes_under
from pysample.grammars.gbnf.syntax import parse
from pysample.grammars.gbnf.tokens import named_tokens, split_overlaps
from pysample.grammars.gbnf.writing import as_lark
from pysample.grammars.parser import Grammar
from pysample.grammars.tables import tables_of, token_named
from pysample.text.vocabulary import Vocabulary


def translate_gbnf(source: str, vocabulary: Vocabulary, end_tokens: frozenset[int]) -> Grammar:
    rules = parse(source, lambda name: token_named(vocabulary, name))
    root, size = rules["root"], len(vocabulary.token_bytes)
    references = [node for node in nodes_under(*rules.values()) if node.kind is Kind.TOKENS]
    has_wildcards = any(node.value.is_negated for node in references)
    tables = tables_of(vocabulary, end_tokens | named_tokens(references, size))
    if references:
        split_overlaps(references, size, end_tokens, tables.wildcard_probe)
    if not rewrites.drop_dead_ends(root):
        raise ValueError(
            "grammar matches no text: every way through root recurses for ever, or needs what nothing matches, "
            "such as an end token or an id that the tokenizer lacks."
        )
    check_extent(root)
    rewrites.skip_aliases(root)
    rewrites.count_nested_options(root)
    rewrites.loop_tail_calls(root)
    rewrites.gather_text_in_loops(root)
    return Grammar(as_lark(with_lexemes(root)), tables, "GBNF", bool(references), has_wildcards)
