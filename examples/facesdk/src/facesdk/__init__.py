"""Finds a face in a grey image."""

import ctypes

from facesdk._truewheel_loader import load

_library, library_path = load(
    "FaceSDK", "facesdk/libs/{os}/{arch}", env="FACESDK_LIBRARY_PATH", version_function="face_version"
)


def detect(image, width, model_file):
    """The (x, y) at which the model fits best. `image` has one byte for each pixel."""
    with open(model_file) as file:
        rows = file.read().split()
    model = bytes(255 if cell == "#" else 0 for row in rows for cell in row)
    x, y = ctypes.c_int(), ctypes.c_int()
    if _library.face_detect(image, width, len(image) // width, model, len(rows), ctypes.byref(x), ctypes.byref(y)) < 0:
        raise ValueError("the image is smaller than the model")
    return x.value, y.value
