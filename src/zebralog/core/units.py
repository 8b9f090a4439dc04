"""Numbers as people read them."""


def in_unit(value: float, unit: str) -> str:
    match unit:
        case "percent":
            return f"{value:.1%}"
        case "bytes":
            return _scaled(value, ("B", "kB", "MB", "GB", "TB", "PB"))
        case "kbit/s":
            return _scaled(value, ("kbit/s", "Mbit/s", "Gbit/s"))
        case "ms":
            for name, size in (("h", 3_600_000), ("min", 60_000), ("s", 1000)):
                if value >= size:
                    return f"{value / size:,.1f} {name}"
            return f"{value:.0f} ms"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _scaled(value: float, units: tuple[str, ...]) -> str:
    step = 0
    while value >= 999.95 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return f"{value:.{1 if step else 0}f} {units[step]}"
