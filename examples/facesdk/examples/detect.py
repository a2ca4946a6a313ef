"""Hides the model's face in a noisy image, and has the SDK find it."""

import random
from pathlib import Path

import facesdk

WIDTH, HEIGHT, LEFT, TOP = 64, 48, 23, 11
MODEL = Path(__file__).parents[1] / "face.model"

noise = random.Random(0)
image = bytearray(noise.randrange(100) for _ in range(WIDTH * HEIGHT))
for y, row in enumerate(MODEL.read_text().split()):
    for x, cell in enumerate(row):
        image[(TOP + y) * WIDTH + LEFT + x] += 150 * (cell == "#")

found = facesdk.detect(bytes(image), WIDTH, MODEL)
print("face at", found, "by", facesdk.library_path)
assert found == (LEFT, TOP)
