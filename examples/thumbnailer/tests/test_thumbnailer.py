import struct
import unittest
import zlib

import thumbnailer


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x0a\x78\xf0" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


class Thumbnails(unittest.TestCase):
    def test_each_format_round_trips(self):
        for name, magic in (("png", b"\x89PNG"), ("jpg", b"\xff\xd8"), ("webp", b"RIFF")):
            small = thumbnailer.thumbnail(png(640, 480), 64, 48, name)
            self.assertTrue(small.startswith(magic))
            self.assertEqual(thumbnailer.size(small), (64, 48))

    def test_an_opencv_exception_arrives_as_a_python_one(self):
        with self.assertRaisesRegex(thumbnailer.OpenCVError, "resize"):
            thumbnailer.thumbnail(b"not an image", 64, 48, "png")


if __name__ == "__main__":
    unittest.main()
