package userschema

import (
	"bytes"
	"cmp"
	"math/big"
	"math/bits"
	"strconv"
)

// decimal is a number in the one form that it has: sign × digits × 10^exponent, with no zero at either end of digits.
type decimal struct {
	sign     int
	digits   []byte
	exponent int
}

// read sets d to a JSON number, and reuses its memory.
func (d *decimal) read(text []byte) {
	digits, sign, exponent, fraction := d.digits[:0], 1, 0, 0
scan:
	for i, c := range text {
		switch c {
		case '-':
			sign = -1
		case '.':
			fraction = 1
		case 'e', 'E':
			written, _ := strconv.Atoi(string(text[i+1:])) // parse has checked it.
			exponent += written
			break scan
		default:
			if exponent -= fraction; c != '0' || len(digits) > 0 {
				digits = append(digits, c)
			}
		}
	}
	for len(digits) > 0 && digits[len(digits)-1] == '0' {
		digits, exponent = digits[:len(digits)-1], exponent+1
	}
	if len(digits) == 0 {
		sign, exponent = 0, 0
	}
	d.digits, d.sign, d.exponent = digits, sign, exponent
}

// decimalOf converts a fraction that was read from JSON.
func decimalOf(r *big.Rat) *decimal {
	if r == nil {
		return nil
	}
	places, _ := r.FloatPrec()
	d := &decimal{}
	d.read([]byte(r.FloatString(places)))
	return d
}

func (d *decimal) isInteger() bool { return d.exponent >= 0 }

func (d *decimal) compare(other *decimal) int {
	if d.sign != other.sign {
		return cmp.Compare(d.sign, other.sign)
	}
	if order := cmp.Compare(len(d.digits)+d.exponent, len(other.digits)+other.exponent); order != 0 {
		return d.sign * order
	}
	return d.sign * bytes.Compare(d.digits, other.digits)
}

func (d *decimal) isMultipleOf(divisor *decimal, m *meter) bool {
	zeros := d.exponent - divisor.exponent
	if d.sign == 0 || zeros < 0 || divisor.sign == 0 { // d.digits is no multiple of ten.
		return d.sign == 0
	}
	// Zeros add only factors of 2 and 5, of which the divisor has fewer than 4 for each digit.
	zeros = min(zeros, 4*len(divisor.digits))
	m.spend(4 + 3*(len(d.digits)+zeros+len(divisor.digits)))
	const wordDigits = 19
	if len(divisor.digits) > wordDigits {
		m.spend(400)
		dividend, _ := new(big.Int).SetString(string(d.digits)+string(bytes.Repeat([]byte("0"), zeros)), 10)
		by, _ := new(big.Int).SetString(string(divisor.digits), 10)
		return dividend.Rem(dividend, by).Sign() == 0
	}
	by, _ := strconv.ParseUint(string(divisor.digits), 10, 64)
	var remainder uint64
	for i := range len(d.digits) + zeros {
		var digit uint64
		if i < len(d.digits) {
			digit = uint64(d.digits[i] - '0')
		}
		high, low := bits.Mul64(remainder, 10)
		low, carry := bits.Add64(low, digit, 0)
		remainder = bits.Rem64(high+carry, low, by)
	}
	return remainder == 0
}
