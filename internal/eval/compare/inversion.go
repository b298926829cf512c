package compare

import "math"

// group stands for count values that are all the same. The count need not be whole.
type group struct{ value, count float64 }

const summaryBins = 512

// summarize cuts the range of the sorted values into equal bins, and replaces the values
// of each by two groups with the same count, mean, variance and skewness.
func summarize(values []float64) (groups []group) {
	width := (values[len(values)-1] - values[0]) / summaryBins
	for len(values) > 0 {
		end := 1
		for end < len(values) && values[end] <= values[0]+width {
			end++
		}
		bin := values[:end]
		values = values[end:]
		n, center := float64(end), mean(bin)
		if bin[end-1]-bin[0] < 1e-13 {
			groups = append(groups, group{bin[0], n})
			continue
		}
		var second, third float64
		for _, v := range bin {
			d := v - center
			second, third = second+d*d/n, third+d*d*d/n
		}
		shift := third / second / 2
		reach := math.Sqrt(shift*shift + second)
		upperShare := (reach - shift) / (2 * reach)
		groups = append(groups, group{center + shift - reach, n * (1 - upperShare)}, group{center + shift + reach, n * upperShare})
	}
	return groups
}

// invertedChance is exactChance to within about the tolerance, in time that does not grow with the square of the count.
//
// It asks for the chance that S = Σ wᵢ(vᵢ − m) is at most 0. S has the moment generating function
// M(s) = Π 1/(1 − s(vᵢ − m)), and the chance is the integral of M(s)/(−s) along a vertical line left of 0, over 2πi.
// On the line through the saddle point the integrand is smooth, and the trapezoid rule converges geometrically.
func invertedChance(groups []group, m, tolerance float64) float64 {
	if groups[0].value >= m {
		return 0
	}
	logM := func(c, t float64) (modulus, angle float64) {
		for _, g := range groups {
			re, im := 1-c*(g.value-m), -t*(g.value-m)
			modulus, angle = modulus-g.count*math.Log(re*re+im*im)/2, angle-g.count*math.Atan2(im, re)
		}
		return modulus, angle
	}
	pole := 1 / (groups[0].value - m)
	c := saddlePoint(groups, m, pole)

	// A step of 2π/period adds in the distribution at ±period. Chernoff bounds at 0 and at c−reach keep both below the tolerance.
	digits, reach := -math.Log(tolerance), min(-c, (c-pole)/2)
	further, _ := logM(c-reach, 0)
	step := 2 * math.Pi / max(digits/-c, (digits+further)/reach)

	sum := 0.0
	for t, weight := 0.0, 0.5; ; t, weight = t+step, 1 {
		modulus, angle := logM(c, t)
		if modulus < -digits {
			return sum * step / math.Pi
		}
		sin, cos := math.Sincos(angle)
		sum -= weight * math.Exp(modulus) * (c*cos + t*sin) / (c*c + t*t)
	}
}

// saddlePoint finds where M(s)/(−s) is least between the pole and 0.
func saddlePoint(groups []group, m, pole float64) float64 {
	low, high := pole, 0.0
	for range 40 {
		s := (low + high) / 2
		slope := -1 / s
		for _, g := range groups {
			slope += g.count * (g.value - m) / (1 - s*(g.value-m))
		}
		if slope < 0 {
			low = s
		} else {
			high = s
		}
	}
	return (low + high) / 2
}
