//go:build !race

package promise

const defaultSeeds = 200
