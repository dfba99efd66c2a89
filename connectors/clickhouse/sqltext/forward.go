package sqltext

// The kinds of terms.
const (
	TermWord       = Word
	TermQuotedName = QuotedName
	TermString     = String
	TermGroup      = Group
)
