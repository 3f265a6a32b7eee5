"""Render a ball of glowing fog along packed rays, and recover its density from the picture.

Each ray has as many samples as its path through the ball needs, and those that miss have none. The
samples of all rays lie end to end in one array, which `offsets` cuts into rays.
"""

import numpy as np

import gradops

FLOAT = np.float32
SIDE = 48  # pixels
SPACING = 0.02  # between samples, at most; the ball's radius is 1
SHELLS = 6  # of constant density

HEIGHTS = np.hypot(*np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]).ravel()
CHORDS = 2 * np.sqrt(np.maximum(1 - HEIGHTS**2, 0))
COUNTS = np.ceil(CHORDS / SPACING).astype(np.int64)
OFFSETS = gradops.cumsum(np.append(0, COUNTS))
RAYS = np.repeat(np.arange(SIDE**2), COUNTS)
STEPS = (CHORDS[RAYS] / COUNTS[RAYS]).astype(FLOAT)
DEPTHS = gradops.cumsum(STEPS, offsets=OFFSETS) - STEPS / 2 - CHORDS[RAYS] / 2
SHELL = (np.hypot(HEIGHTS[RAYS], DEPTHS) * SHELLS).astype(np.int64)


def render(densities):
    """The brightness of each pixel, and a function from its gradient to that of the densities."""
    passed = np.exp(-gradops.index_select(densities, SHELL) * STEPS)
    reaching = gradops.cumprod(passed, exclusive=True, offsets=OFFSETS)
    image = gradops.segment_sum(reaching * (1 - passed), RAYS, SIDE**2)

    def backward(d_image):
        d_light = gradops.segment_sum_grad(d_image, RAYS)
        d_reaching = d_light * (1 - passed)
        d_passed = gradops.cumprod_grad(d_reaching, passed, 0, exclusive=True, offsets=OFFSETS)
        d_passed -= d_light * reaching
        return gradops.index_select_grad(-d_passed * passed * STEPS, SHELL, densities.shape)

    return image, backward


def main():
    device = gradops.current_device().id
    print(f"{SIDE**2} rays of 0 to {COUNTS.max()} samples, {len(RAYS)} in all, on {device}")
    image, backward = render(np.full(SHELLS, 1.5, FLOAT))
    np.testing.assert_allclose(image, 1 - np.exp(-1.5 * CHORDS), atol=1e-5)
    slope = backward(np.ones_like(image)).sum()
    np.testing.assert_allclose(slope, CHORDS @ np.exp(-1.5 * CHORDS), rtol=1e-4)
    print("OK: uniform fog, and its gradient, follow the Beer-Lambert law")

    truth = np.array([2, 1.5, 0, 1, 0.2, 0.5], FLOAT)
    picture, _ = render(truth)
    densities, velocity = np.zeros((2, SHELLS), FLOAT)
    rates = 30 / np.bincount(SHELL).astype(FLOAT)  # an inner shell has few samples to speak for it
    for _ in range(200):
        image, backward = render(densities)
        velocity = 0.9 * velocity - rates * backward(image - picture)
        densities = densities + velocity
    np.testing.assert_allclose(densities, truth, atol=0.02)
    print(f"OK: each shell's density is recovered to within {abs(densities - truth).max():.1e}")


if __name__ == "__main__":
    main()
