"""Draws the pictures, the video and the sound in test/fixtures/media-prompts/files."""

import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/media-prompts"
FILES = OUTPUT / "files"
ORIENTATION = 0x0112


def pattern(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Sharp detail everywhere, on which any other filter shows. test/media/support.ts makes the same."""
    y, x, channel = np.ogrid[:height, :width, :3]
    return (((x * x + 3 * y * y + x * y) // 7 + 85 * channel + 31 * seed) % 256).astype(np.uint8)


def shapes() -> Image.Image:
    image = Image.new("RGB", (400, 200), "white")
    pen = ImageDraw.Draw(image)
    pen.ellipse((30, 30, 170, 170), fill="red")
    pen.rectangle((230, 30, 370, 170), fill="blue")
    return image


def sign() -> Image.Image:
    image = Image.new("RGB", (300, 300), "skyblue")
    pen = ImageDraw.Draw(image)
    pen.regular_polygon((150, 150, 140), 8, fill="firebrick")
    pen.text((150, 150), "STOP", fill="white", font_size=80, anchor="mm")
    return image


def house() -> Image.Image:
    image = Image.new("RGB", (320, 240), "lightskyblue")
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 190, 320, 240), fill="forestgreen")
    pen.ellipse((250, 15, 300, 65), fill="yellow")
    pen.rectangle((80, 110, 200, 200), fill="wheat")
    pen.polygon([(65, 110), (140, 50), (215, 110)], fill="darkred")
    pen.rectangle((125, 150, 155, 200), fill="saddlebrown")
    pen.rectangle((168, 128, 190, 150), fill="white")
    return image


def save_turned(image: Image.Image, name: str, orientation: int) -> None:
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    image.save(FILES / name, exif=exif)


def write_formats() -> None:
    """One small picture, in each way that it may be stored."""
    small = house().resize((45, 34))
    clear = small.copy()
    clear.putalpha(Image.fromarray(pattern(34, 45)[..., 0]))
    for name in ("plain.png", "plain.jpg", "plain.webp", "plain.gif"):
        small.save(FILES / name)
    small.save(FILES / "progressive.jpg", progressive=True)
    small.convert("L").save(FILES / "grey.jpg")
    small.convert("1").save(FILES / "one-bit.png")
    small.quantize(16).save(FILES / "palette.png", transparency=3)
    small.quantize(16).save(FILES / "clear.gif", transparency=3)
    small.save(FILES / "animated.gif", save_all=True, append_images=[small.rotate(90), small.rotate(180)], duration=500)
    clear.save(FILES / "alpha.png")
    clear.save(FILES / "alpha.webp", lossless=True)
    clear.convert("LA").save(FILES / "grey-alpha.png")
    Image.merge("CMYK", (*small.convert("CMYK").split()[:3], clear.getchannel("A"))).save(FILES / "cmyk.jpg")
    for orientation in (3, 5, 6):
        save_turned(small, f"turned-{orientation}.jpg", orientation)
    save_turned(small, "turned-8.webp", 8)


def write_video(frames: int = 41, rate: int = 10) -> None:
    """A bar that moves, without loss and in RGB, so that every decoder gives the same pixels."""
    with av.open(FILES / "clip.mov", "w") as container:
        stream = container.add_stream("png", rate=rate)
        stream.width, stream.height, stream.pix_fmt = 60, 34, "rgb24"
        for index in range(frames):
            pixels = np.full((34, 60, 3), (6 * index, 200, 90), np.uint8)
            pixels[5:25, index : index + 9] = (250, 20, 255 - 5 * index)
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = index, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_sound() -> None:
    time = np.arange(7_001) / 16_000
    samples = 0.4 * np.sin(2 * np.pi * (200 + 4000 * time) * time) + np.random.default_rng(1).normal(0, 0.02, len(time))
    with wave.open(str(FILES / "chirp.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes((samples * 32768).astype("<i2").tobytes())


if __name__ == "__main__":
    FILES.mkdir(parents=True, exist_ok=True)
    shapes().save(FILES / "shapes.png", optimize=True)
    sign().save(FILES / "sign.png", optimize=True)
    house().save(FILES / "house.jpg", quality=85)
    write_formats()
    write_video()
    write_sound()
