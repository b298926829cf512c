package compare

import (
	"math"
	"slices"
)

// Bounds returns Gaffke's lower and upper bounds on the mean of gains from -1 to 1. Each is wrong with chance at most delta.
func Bounds(gains []float64, delta float64) (lower, upper float64) {
	return lowerBound(gains, delta), upperBound(gains, delta)
}

func upperBound(gains []float64, delta float64) float64 {
	mirrored := make([]float64, len(gains))
	for i, d := range gains {
		mirrored[i] = -d
	}
	return -lowerBound(mirrored, delta)
}

// maxExactGains is the most gains for which the quadratic table is used.
const maxExactGains = 1000

// lowerBound adds a gain of -1, gives each gain an independent exponential weight, and returns
// the largest m such that the weighted mean is at most m with chance at most delta.
func lowerBound(gains []float64, delta float64) float64 {
	values := append([]float64{-1}, gains...)
	slices.Sort(values) // So that rounding does not depend on the order of the cases.
	n, center, variance := float64(len(values)), mean(values), 0.0
	for _, v := range values {
		variance += (v - center) * (v - center) / n
	}
	deviation := math.Sqrt(variance / (n + 1)) // Of the weighted mean.

	chance, margin := func(m float64) float64 { return exactChance(values, m) }, 0.0
	if len(gains) > maxExactGains {
		groups := summarize(values)
		chance = func(m float64) float64 { return invertedChance(groups, m, delta*1e-8) }
		margin = 1e-4 * deviation // Far more than the inversion's error, so the bound is never too high.
	}
	// By Cantelli's inequality the bound lies between these.
	low, high := max(-1, center-deviation*math.Sqrt(1/delta)), center+deviation
	for high-low > 1e-7*deviation+1e-14 {
		if m := (low + high) / 2; chance(m) <= delta {
			low = m
		} else {
			high = m
		}
	}
	return max(-1, low-margin)
}

// exactChance is the chance that the weighted mean of the sorted values is at most m.
//
// The values above m and those below are two queues of exponential clocks, and the weighted mean is at most m if
// the first queue runs out first. A clock of mean a outlasts one of mean b with chance a/(a+b), and then starts afresh.
func exactChance(values []float64, m float64) float64 {
	below, _ := slices.BinarySearch(values, m)
	// chances[j] is the answer for the clocks above m so far, against the first j+1 below it.
	chances := slices.Repeat([]float64{1}, below)
	last := 1.0
	for _, v := range values[below:] {
		a := v - m
		if a == 0 {
			continue
		}
		last = 0
		for j, u := range values[:below] {
			outlasts := a / (v - u)
			last = outlasts*last + (1-outlasts)*chances[j]
			chances[j] = last
		}
	}
	return last
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(max(len(values), 1))
}

// casesNeeded estimates how many cases like these would put the lower bound above m, by the normal
// approximation. It is 0 if their mean is not above m, or too close to it to give a useful number.
func casesNeeded(gains []float64, m, delta float64) int {
	gap, square := mean(gains)-m, 0.0
	for _, d := range gains {
		square += (d - m) * (d - m) / float64(len(gains))
	}
	z, added := math.Sqrt2*math.Erfcinv(2*delta), 1+m
	for n := float64(len(gains) + 1); gap > 0 && n < 1e9; n = math.Ceil(n * 1.01) {
		if n*gap-added > z*math.Sqrt(n*square+added*added) {
			unit := max(1, math.Pow(10, math.Floor(math.Log10(n))-1))
			return int(math.Ceil(n/unit) * unit)
		}
	}
	return 0
}
