//go:build race

package promise

// The race detector makes a run ten times slower.
const defaultSeeds, racing = 5, true
