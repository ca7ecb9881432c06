// Package round turns quotients into replica counts.
package round

import "math"

// Up is the ceiling of x, except that the error of floating-point arithmetic
// costs no replica: 15 × 0.7 / 0.7 is 15. It saturates well below the largest
// int32, so that sums of a few results cannot overflow.
func Up(x float64) int32 {
	const tolerance, largest = 1e-9, 1 << 28
	if !(x > 0) {
		return 0
	}
	return int32(min(math.Ceil(x*(1-tolerance)), largest))
}
