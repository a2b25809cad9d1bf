"""What `bench.generate` asks the model."""

from typing import Any

_WORD: dict[str, Any] = {"type": "string", "maxLength": 20}
_TEXT: dict[str, Any] = {"type": "string"}
_INTEGER: dict[str, Any] = {"type": "integer"}
_BOOLEAN: dict[str, Any] = {"type": "boolean"}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SCHEMAS = {
    "a person, ten short fields": (
        "Describe as JSON: Maria Lopez, 34, is a married nurse from Lima, Peru. She has 2 children and speaks Spanish.",
        _object(
            first_name=_WORD,
            last_name=_WORD,
            age=_INTEGER,
            occupation=_WORD,
            city=_WORD,
            country=_WORD,
            is_married=_BOOLEAN,
            number_of_children=_INTEGER,
            native_language=_WORD,
            employment_status={"enum": ["employed", "student", "retired"]},
        ),
    ),
    "an order, ten short fields": (
        "Write this order as JSON: number 58, for Tom, 3 blue mugs at 7 euros each, paid by card, already shipped.",
        _object(
            order_id=_INTEGER,
            customer=_WORD,
            product=_WORD,
            colour={"enum": ["red", "green", "blue"]},
            quantity=_INTEGER,
            unit_price=_INTEGER,
            currency={"enum": ["EUR", "USD", "GBP"]},
            payment_method={"enum": ["card", "cash", "transfer"]},
            is_gift=_BOOLEAN,
            shipped=_BOOLEAN,
        ),
    ),
    "a book, ten one-word keys": (
        "Give the facts about the novel Moby Dick as JSON.",
        _object(
            title=_WORD,
            author=_WORD,
            year=_INTEGER,
            genre=_WORD,
            language=_WORD,
            pages=_INTEGER,
            country=_WORD,
            hero=_WORD,
            fiction=_BOOLEAN,
            rating={"enum": [1, 2, 3, 4, 5]},
        ),
    ),
    "an article, mostly free text": (
        "Explain in detail what causes the tides. Answer as JSON.",
        _object(introduction=_TEXT, detailed_explanation=_TEXT, conclusion=_TEXT),
    ),
}

_NOTICE = (
    "The library on Mill Street will close for repairs from the first of March until the end of May. Books that are "
    "due in that time can be returned to the town hall, or kept without a fine. The children's reading hour moves to "
    "the school on Saturday mornings, and the newspapers will be laid out in the station's waiting room."
)
_CODE = """def average_price(orders):
    total = 0
    count = 0
    for order in orders:
        if order.status == "paid":
            total += order.price * order.quantity
            count += order.quantity
    if count == 0:
        return None
    return total / count
"""
QUOTING = {
    "repeat a notice": f"Repeat this text exactly:\n\n{_NOTICE}",
    "correct a notice": f"Correct the spelling of this text:\n\n{_NOTICE.replace('close', 'cloze')}",
    "edit a function": f"Rename the function to mean_price, and show the code:\n\n```python\n{_CODE}```",
}
ORIGINAL = {
    "story": "Write a long story about a lighthouse keeper.",
    "explanation": "Explain in detail why the sky is blue.",
    "after a long prompt": f"{_NOTICE}\n\nNow for something else. Why do people enjoy travelling? Answer at length.",
}
