package compare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func repeat(gain float64, n int) []float64 { return slices.Repeat([]float64{gain}, n) }

func passOrFail(won, tied, lost int) []float64 {
	return slices.Concat(repeat(1, won), repeat(0, tied), repeat(-1, lost))
}

func withTotalLoss(gains []float64) []float64 {
	return slices.Sorted(slices.Values(append([]float64{-1}, gains...)))
}

func TestBoundsAreThoseOfASeparateModel(t *testing.T) {
	graded := []float64{0.3, -0.2, 0.5, 0.1, 0.05, -0.6, 0.4}
	for _, c := range []struct {
		gains        []float64
		lower, upper float64
	}{
		{passOrFail(59, 407, 34), 0.0164, 0.0836},
		{passOrFail(41, 419, 40), -0.0297, 0.0337},
		{passOrFail(19, 337, 144), -0.2894, -0.2098},
		{passOrFail(27, 68, 5), 0.1218, 0.3138},
		{passOrFail(0, 100, 0), -0.0295, 0.0295},
		{graded, -0.3456, 0.4402},
		{nil, -1, 1},
	} {
		if lower, upper := Bounds(c.gains, 0.05); math.Abs(lower-c.lower) > 5e-5 || math.Abs(upper-c.upper) > 5e-5 {
			t.Errorf("got %.5f to %.5f, want %v to %v", lower, upper, c.lower, c.upper)
		}
	}
	if p := exactChance(withTotalLoss(graded), 0); math.Abs(p-0.6052) > 5e-5 {
		t.Errorf("p(0) is %v", p)
	}
}

func TestPassOrFailScoresGetMcNemarsExactTest(t *testing.T) {
	for won := range 14 {
		for lost := range 7 {
			// The chance of at most so many losses among the cases that differ, by a fair coin.
			p, ways := 0.0, 1.0
			for k := 0; k <= lost; k++ {
				p += ways / math.Exp2(float64(won+lost))
				ways *= float64(won+lost-k) / float64(k+1)
			}
			gains := passOrFail(won, 3, lost)
			if got := exactChance(withTotalLoss(gains), 0); math.Abs(got-p) > 1e-12 || (lowerBound(gains, 0.05) > 0) != (p < 0.05) {
				t.Errorf("%d won and %d lost: p(0) is %v, want %v", won, lost, got, p)
			}
		}
	}
}

func TestLargeFilesGetBoundsJustOutsideTheExactOnes(t *testing.T) {
	const n = maxExactGains + 1
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(gain func(u float64) float64) (gains []float64) {
		for range n {
			gains = append(gains, gain(random.Float64()))
		}
		return gains
	}
	for name, gains := range map[string][]float64{
		"pass or fail": passOrFail(200, n-300, 100),
		"ties":         repeat(0, n),
		"wins":         repeat(1, n),
		"one win":      passOrFail(1, 0, n-1),
		"graded":       draw(func(u float64) float64 { return 2*u - 1 }),
		"skewed":       draw(func(u float64) float64 { return math.Pow(u, 30) }),
		"tiny":         draw(func(u float64) float64 { return u * u / 300 }),
	} {
		for _, delta := range []float64{0.4, 0.05, 1e-6} {
			lower, upper := Bounds(gains, delta)
			values := withTotalLoss(gains)
			if at, above := exactChance(values, lower), exactChance(values, lower+(upper-lower)/1000); !(at <= delta && above > delta) {
				t.Errorf("%s: p is %v at the bound and %v just above it, which are not either side of %v", name, at, above, delta)
			}
		}
	}
	if lower, _ := Bounds(repeat(-1, n), 0.05); lower != -1 {
		t.Errorf("total losses have the lower bound %v", lower)
	}
}

func TestTheCasesSaidToBeNeededDecide(t *testing.T) {
	for _, c := range [][3]int{{3, 5, 2}, {1, 9, 0}, {5, 13, 2}} {
		size := c[0] + c[1] + c[2]
		needed := casesNeeded(passOrFail(c[0], c[1], c[2]), 0, 0.05)
		decides := func(cases int) bool {
			k := cases / size
			return lowerBound(passOrFail(k*c[0], k*c[1], k*c[2]), 0.05) > 0
		}
		if !decides(needed+size) || decides(needed*3/4) {
			t.Errorf("%v is said to need %d cases", c, needed)
		}
	}
}
