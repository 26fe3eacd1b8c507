// Package training runs the example of docs/training.md under a real PyTorch, through a power cut and a hang. It holds
// only tests, which have the build tag clients; make test-training runs them.
package training
