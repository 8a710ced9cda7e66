"""Sizes of batches."""


def power_of_two(x: float, least: int, most: int) -> int:
    """`x`, kept between `least` and `most` and then rounded down to a power of two."""
    return 1 << min(max(int(x), least), most).bit_length() - 1
