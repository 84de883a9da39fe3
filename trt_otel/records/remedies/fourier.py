"""Fourier transforms and complex numbers."""

from trt_otel.records.remedies.entry import FallsBack, Remedy
from trt_otel.records.remedies.forms import rewrite

_FORWARD_FFT = FallsBack("", "aten._fft_r2c")  # No converter in 2.11, and complex from 2.12.

REMEDIES = (
    Remedy(
        name="stft",
        problem="TensorRT has no Fourier transform and no complex tensors, and `torch.stft` needs "
        "both.",
        advice="Compute the STFT as a strided `conv1d` whose filters are the window times cosines "
        "and sines, and take magnitudes from the real and imaginary halves.",
        aliases=("spectrogram", "MelSpectrogram", "complex_dtype"),
        calls=("stft",),
        pairs=(
            rewrite(
                _FORWARD_FFT,
                "return torch.stft(x, 16, 4, window=self.window, return_complex=True).abs()",
                """
                padded = F.pad(x[:, None], (8, 8), mode="reflect")
                real, imaginary = F.conv1d(padded, self.filters, stride=4).chunk(2, dim=1)
                return (real * real + imaginary * imaginary).sqrt()
                """,
                layers="""
                self.register_buffer("window", torch.hann_window(16))
                waves = torch.fft.rfft(torch.diag(self.window)).T
                self.register_buffer("filters", torch.cat([waves.real, waves.imag])[:, None])
                """,
                x="torch.randn(2, 64)",
            ),
        ),
    ),
    Remedy(
        name="fft",
        problem="TensorRT has no Fourier transform.",
        advice="For a fixed length, multiply by the transform's matrix, with the real and "
        "imaginary parts as separate tensors. That takes time in the square of the length, so "
        "keep long transforms out of the compiled model.",
        calls=(
            "istft",
            *(f"fft_{kind}fft{rank}" for kind in ("", "i", "r", "ir") for rank in ("", "2", "n")),
        ),
        operators=("aten._fft_r2c", "aten._fft_c2r", "aten._fft_c2c"),
        pairs=(
            rewrite(
                _FORWARD_FFT,
                "return torch.view_as_real(torch.fft.rfft(x))",
                "return torch.stack([x @ self.cosines, x @ self.sines], -1)",
                layers="""
                waves = torch.fft.rfft(torch.eye(8))
                self.register_buffer("cosines", waves.real.clone())
                self.register_buffer("sines", waves.imag.clone())
                """,
            ),
        ),
    ),
    Remedy(
        name="complex_numbers",
        problem="TensorRT has no complex tensors.",
        advice="Keep the real and imaginary parts in two real tensors from where they are made. "
        "Then `abs` is `(re * re + im * im).sqrt()`, and `angle` is `torch.atan2(im, re)`.",
        aliases=("complex_dtype", "real", "imag"),
        calls=("abs",),  # That of a real tensor has a converter.
        operators=tuple(
            f"aten.{name}"
            for name in ("view_as_real", "view_as_complex", "complex", "polar", "angle")
        ),
        validators=("to_copy_dtype_validator",),
        pairs=(
            rewrite(
                FallsBack(""),
                "z = torch.complex(re, im)\nreturn z.abs(), z.angle()",
                "return (re * re + im * im).sqrt(), torch.atan2(im, re)",
                re="torch.randn(4, 8)",
                im="torch.randn(4, 8)",
            ),
        ),
    ),
)
