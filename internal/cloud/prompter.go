package cloud

// A Prompter is a [Provider] that can tell in advance whether a source may have
// to ask the user something.
type Prompter interface {
	// NeedsPrompt uses no network. It is false for a request that is invalid.
	NeedsPrompt(req Request) bool
}
