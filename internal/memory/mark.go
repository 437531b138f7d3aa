package memory

import (
	"strconv"
	"strings"

	"github.com/drainit/drainit/internal/hint"
)

const mebibyte = 1 << 20

// Mark is a working set to stop at: a share of the limit, or a size. The zero
// value is no mark.
type Mark struct {
	percent float64
	size    int64
}

// units are Kubernetes's, in any case, and with or without a final B.
var units = [...]struct {
	name  string
	bytes float64
}{
	{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"t", 1e12},
	{"ki", 1 << 10}, {"mi", 1 << 20}, {"gi", 1 << 30}, {"ti", 1 << 40},
}

// ParseMark reads a mark such as 90%, 900Mi or 1.5 GB.
func ParseMark(text string) (Mark, error) {
	const fix = "write a share of the memory limit, such as 90%, or a size, such as 900Mi or 1.5Gi"
	text = strings.ToLower(strings.TrimSpace(text))
	unit := strings.TrimLeft(text, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	if err != nil {
		return Mark{}, hint.New("it is neither a percentage nor a size", fix)
	}
	unit = strings.TrimSpace(unit)
	if unit == "%" {
		if n < 1 || n >= 100 {
			return Mark{}, hint.New("a percentage must be at least 1, and below 100, where the kernel kills", fix)
		}
		return Mark{percent: n}, nil
	}
	for _, u := range units {
		if u.name != strings.TrimSuffix(unit, "b") {
			continue
		}
		switch size := n * u.bytes; {
		case size < mebibyte && unit == "":
			return Mark{}, hint.New("it has no unit, and is too small to be bytes", fix)
		case size < mebibyte || size >= unlimited:
			return Mark{}, hint.New("no container has that size", fix)
		default:
			return Mark{size: int64(size)}, nil
		}
	}
	return Mark{}, hint.New("its unit is not %, Ki, Mi, Gi, Ti, K, M, G or T", fix)
}

// IsSet reports whether m is a mark at all.
func (m Mark) IsSet() bool { return m != Mark{} }

// under returns the mark in bytes. A share of no limit is never reached.
func (m Mark) under(limit int64) int64 {
	switch {
	case m.size > 0:
		return m.size
	case limit == 0:
		return unlimited
	}
	return int64(float64(limit) * m.percent / 100)
}

// check refuses a mark that could never be reached.
func (m Mark) check(limit int64) error {
	switch {
	case m.size == 0 && limit == 0:
		return hint.New("it is a percentage, and the container shows no memory limit",
			"give the container a limit (docker run --memory, or resources.limits.memory), or write a size such as 900Mi")
	case limit > 0 && m.size >= limit:
		return hint.New(Format(m.size)+" is not below the memory limit of "+Format(limit)+", so the kernel would kill first",
			"write a smaller size, or a share of the limit such as 90%")
	}
	return nil
}

// Format returns a size as people read it.
func Format(bytes int64) string {
	return strings.TrimSuffix(strconv.FormatFloat(float64(bytes)/mebibyte, 'f', 1, 64), ".0") + " MiB"
}
