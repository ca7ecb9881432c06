// Package foresight tests that the simulator foretells what the virtual cluster does with the same requests.
package foresight
