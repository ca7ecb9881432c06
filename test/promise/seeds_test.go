//go:build !race

package promise

const defaultSeeds, racing = 100, false
