// Package words writes numbers for people.
package words

import "fmt"

// Count returns "1 pod" or "3 pods". The noun must take a plain s.
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
