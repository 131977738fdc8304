// Command empty is the least that a Go program can do, to compare start-up with.
package main

func main() {}
