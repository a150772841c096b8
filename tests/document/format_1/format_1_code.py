def shout(text: str, times: int = 1) -> str:
    return text.upper() * times


def choose(context, source):
    return "split" if source.parsed["parts"] else "gave-up"
