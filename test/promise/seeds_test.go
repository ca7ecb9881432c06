//go:build !race

package promise

const defaultSeeds, racing = 200, false
