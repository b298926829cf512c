package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// bounded is a flag for a whole number with a least value.
type bounded struct {
	value *int
	least int
}

func (b *bounded) Type() string   { return "int" }
func (b *bounded) String() string { return strconv.Itoa(*b.value) }

func (b *bounded) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < b.least {
		return fmt.Errorf("%q is not a whole number of at least %d", text, b.least)
	}
	*b.value = n
	return nil
}

// rates is a flag for calls a second by operation.
type rates map[string]float64

func (r rates) Type() string   { return "rates" }
func (r rates) String() string { return "" }

func (r rates) Set(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		id, number, _ := strings.Cut(strings.TrimSpace(pair), "=")
		perSecond, err := strconv.ParseFloat(number, 64)
		if err != nil || !(perSecond > 0 && perSecond < 1e9) {
			return fmt.Errorf("%q is not such as start_run=10", pair)
		}
		r[id] = perSecond
	}
	return nil
}

const day = 24 * time.Hour

// age is a flag for a duration that may also be whole days.
type age time.Duration

func (a *age) Type() string { return "duration" }

func (a *age) String() string {
	switch d := time.Duration(*a); {
	case d == 0:
		return "0"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	default:
		return d.String()
	}
}

func (a *age) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * day
	}
	if err != nil || (d != 0 && d < time.Second) {
		return fmt.Errorf("%q is not 0 or a duration of at least a second, such as 90d or 12h", text)
	}
	*a = age(d)
	return nil
}

// assignments is a repeated flag of the form NAME=VALUE. Unlike pflag's own, its values may hold commas.
type assignments map[string]string

func (assignments) Type() string   { return "assignment" }
func (assignments) String() string { return "" }

func (a assignments) Set(text string) error {
	field, value, _ := strings.Cut(text, "=")
	if value == "" {
		return errors.New("must be a field, = and a value")
	}
	if a[field] != "" {
		return fmt.Errorf("%s is given twice", field)
	}
	a[field] = value
	return nil
}
