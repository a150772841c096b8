"""Small wrong changes to JSON data and to bytes."""

import json

ODD = [
    *(None, True, False, 0, 1, -1, 2, 7, 2**31, 2**53, 2**63, -(2**70), 10**400),
    *(0.0, -0.5, 1.5, 1e308, float("inf"), float("nan")),
    *("", " ", "a", "0", "-1", "é", "\ud800", "\0", "a\nb", "../x", "%s{0}", "x" * 3000),
    *([], [[]], [None], [0], [0, 0], ["a"], ["a", "b"], [["a", 1]], [["", 1]], [[[1], 2]]),
    *({}, {"": None}, {"0": {}}, {"-1": {"output": 1}}, {"a": []}, {"a": {"b": 1}}),
    *({"$harnest": "tuple"}, {"$harnest": "set", "value": [[]]}, {"$harnest": [], "value": 1}),
    *({"$stored": "0"}, {"$stored": []}, {"$parts": []}, {"$escaped": [[1, 2]]}, {"$escaped": 1}),
]


def copied(data):
    return json.loads(json.dumps(data))


def nested(value, depth, wrap=lambda inner: [inner]):
    for _ in range(depth):
        value = wrap(value)
    return value


def _places(box):
    """By the last keys on the way to it, so that a large list is no likelier than a small field."""
    places, pending = {}, [(box, ())]
    for holder, way in pending:
        for key in list(holder) if type(holder) is dict else range(len(holder)):
            here = (*way[-2:], key if type(key) is str else min(key, 1))
            places.setdefault(here, []).append((holder, key))
            if type(holder[key]) in (dict, list):
                pending.append((holder[key], here))
    return list(places.values())


def mutated(data, rng, odd=ODD):
    """A copy of `data` with one to four parts changed, moved, repeated or dropped."""
    box = [copied(data)]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        places = _places(box)
        holder, key = rng.choice(kind := rng.choice(places))
        old = holder[key]
        match rng.randrange(10):
            case 0 | 1 if holder is not box:
                del holder[key]
            case 2 | 3 | 4:
                source, name = rng.choice(rng.choice([kind, rng.choice(places)]))
                holder[key] = copied(source[name])
            case 5 if type(holder) is dict:
                name = rng.choice(rng.choice(places))[1]
                holder[str(name)] = rng.choice([holder.pop, holder.get])(key)
            case 5 if holder is not box:
                holder.insert(rng.randint(0, len(holder)), copied(old))
            case 6 | 7 if type(old) is int:
                holder[key] += rng.choice([-2, -1, 1, 2, 100])
            case 6 | 7 if type(old) is str:
                holder[key] = scrambled(old.encode(errors="replace"), rng).decode(errors="replace")
            case 6:
                holder[key] = nested(old, rng.choice([1, 1, 1, 150]))
            case _:
                holder[key] = copied(rng.choice(odd))
    return box[0]


_PIECES = [*(bytes([byte]) for byte in b'\0\xff\n\r"\\{}[],:-.09'), b"[" * 3000, b"9" * 5000]


def scrambled(raw, rng, pieces=_PIECES):
    """`raw` with a stretch flipped, dropped, repeated or replaced, or with its end cut off."""
    start = rng.randint(0, len(raw))
    stop = min(start + rng.choice([0, 1, 1, 2, 8, 64, 512]), len(raw))
    old = raw[start:stop]
    if rng.random() < 0.05:
        return raw[:start]
    flipped = bytes(byte ^ (1 << rng.randrange(8)) for byte in old)
    new = rng.choice([b"", old * 2, flipped, bytes(len(old)), *rng.choices(pieces, k=3)])
    return raw[:start] + new + raw[stop:]
