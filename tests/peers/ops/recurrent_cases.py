def checks():
    return []


def timings():
    return []
