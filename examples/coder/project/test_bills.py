import unittest

from bills import split, with_tip


class Bills(unittest.TestCase):
    def test_a_tip_is_rounded(self) -> None:
        self.assertEqual(with_tip(1005, 10), 1106)

    def test_an_even_split(self) -> None:
        self.assertEqual(split(9000, 3), [3000, 3000, 3000])

    def test_nobody_pays(self) -> None:
        with self.assertRaises(ValueError):
            split(9000, 0)
