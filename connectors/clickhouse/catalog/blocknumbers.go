package catalog

// BlockNumberSetting makes a table keep each row's _block_number through merges, so that the rows of one insert can be
// found later.
const BlockNumberSetting = "enable_block_number_column"

// KeepsBlockNumbers reports whether the table's own definition turns BlockNumberSetting on.
func (n *Node) KeepsBlockNumbers() bool {
	value := n.Settings[BlockNumberSetting]
	return value == "1" || value == "true"
}
