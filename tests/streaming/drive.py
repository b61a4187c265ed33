from itertools import cycle


def cut(data, *sizes):
    at = 0
    for size in cycle(sizes):
        if at >= len(data):
            return
        yield data[at : at + size]
        at += size


def run(stream, data, *sizes):
    """Every update, from pushing `data` in pieces whose sizes repeat."""
    updates = [update for piece in cut(data, *sizes or [1600]) for update in stream.push(piece)]
    return updates + stream.finish()


def finals(updates):
    return [(each.start, each.end, each.text, each.dialect) for each in updates if each.final]
