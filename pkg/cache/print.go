package cache

import "fmt"

// Format prints the wrapped source's type, and never a token or its settings.
func (s *Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "cache.Source{%T}", s.src) }

// Format prints the store's limit, and never its entries.
func (m *Memory) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "cache.Memory{at most %d entries}", m.maxEntries)
}
