"""The image functions that SciPy 1.3 removed, on Pillow. They give the arrays that SciPy 1.2 gave.

Pillow is imported where it is used, so a script that never reaches these functions runs without it.
"""

import numpy as np


def scipy_bytescale(data, cmin=None, cmax=None, high=255, low=0):
    """Stretch values from cmin..cmax to bytes in low..high. Bytes stay as they are."""
    if data.dtype == np.uint8:
        return data
    if not 0 <= low <= high <= 255:
        raise ValueError("low and high must be in order, and between 0 and 255")
    smallest = data.min() if cmin is None else cmin
    largest = data.max() if cmax is None else cmax
    spread = largest - smallest
    if spread < 0:
        raise ValueError("cmax must not be below cmin")
    stretched = (data - smallest) * (float(high - low) / (spread or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def scipy_fromimage(im, flatten=False, mode=None):
    """Return the pixels of a Pillow image. `flatten` gives one grey layer of floats."""
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten:
        im = im.convert("F")
    elif im.mode == "1":
        im = im.convert("L")
    return np.array(im)


def scipy_toimage(arr, high=255, low=0, cmin=None, cmax=None, pal=None, mode=None, channel_axis=None):
    """Make a Pillow image of an array. Anything but bytes is stretched, except in mode F."""
    from PIL import Image

    data = np.asarray(arr)
    if np.iscomplexobj(data) or data.ndim not in (2, 3):
        raise ValueError("an image needs real numbers in 2 or 3 dimensions")
    if data.ndim == 3:
        if channel_axis is None:
            channel_axis = data.shape.index(3 if 3 in data.shape else 4)
        data = np.moveaxis(data, channel_axis, 2)
        modes = {3: ("RGB", "YCbCr"), 4: ("RGBA", "CMYK")}.get(data.shape[2], ())
    else:
        modes = ("L", "P", "F", "I", "1")
    if not modes or (mode is not None and mode not in modes):
        raise ValueError("no image of mode %s has the shape %s" % (mode, data.shape))

    if mode == "F":
        pixels = data.astype(np.float32)
    elif mode == "1":
        pixels = data > high
    elif mode == "I":
        smallest = data.min() if cmin is None else cmin
        largest = data.max() if cmax is None else cmax
        pixels = ((data * 1.0 - smallest) * (high - low) / (largest - smallest) + low).astype(np.uint32)
    else:
        pixels = scipy_bytescale(data, cmin, cmax, high, low)
    image = Image.frombytes(mode or modes[0], (data.shape[1], data.shape[0]), pixels.tobytes())
    if pal is not None and image.mode in ("L", "P"):
        image.putpalette(np.asarray(pal, np.uint8).tobytes())
    elif mode == "P":
        image.putpalette(np.arange(256, dtype=np.uint8).repeat(3).tobytes())
    return image


def scipy_imread(name, flatten=False, mode=None):
    """Read an image file as an array."""
    from PIL import Image

    return scipy_fromimage(Image.open(name), flatten, mode)


def scipy_imsave(name, arr, format=None):
    """Write an array as an image file. Anything but bytes is stretched to 0..255."""
    scipy_toimage(arr, channel_axis=2).save(name, format)


def scipy_imresize(arr, size, interp="bilinear", mode=None):
    """Resize to (height, width), a percentage (int) or a fraction (float). Values are stretched to bytes first."""
    image = scipy_toimage(arr, mode=mode)
    if isinstance(size, (int, np.signedinteger)):
        size = size / 100.0
    if isinstance(size, (float, np.floating)):
        width, height = (np.array(image.size) * size).astype(int)
    else:
        width, height = size[1], size[0]
    filters = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}
    return scipy_fromimage(image.resize((width, height), filters[interp]))


def scipy_imrotate(arr, angle, interp="bilinear"):
    """Turn an image anticlockwise by some degrees. Values are stretched to bytes first."""
    filters = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}
    return scipy_fromimage(scipy_toimage(arr).rotate(angle, filters[interp]))
