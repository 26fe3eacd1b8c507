package slurmconf

// readBlocks returns the blocks that have nodes, with each node in the first that names it, and any BlockSizes.
func (m *importer) readBlocks(lines []line) (blocks []item, sizes *setting) {
	placed := map[string]bool{}
	var empty []*setting
	for _, l := range lines {
		record := m.scopeOf(l)
		if later := record.take("BlockSizes"); later != nil {
			m.note(sizes, Unneeded, "a later one replaces it")
			sizes = later
		}
		head := record.take("BlockName")
		if head == nil {
			continue
		}
		if nodes := m.placeNodes(record.take("Nodes"), placed, "in one block"); len(nodes) > 0 {
			blocks = append(blocks, item{head.Place, entry(text("name", head.value), text("nodes", compress(nodes)))})
		} else {
			empty = append(empty, head)
		}
	}
	for _, head := range empty {
		if len(sizes.items()) > 1 {
			m.note(head, Changed, "no node is in it, so it is left out, and the blocks after it move up in their groups")
		} else {
			m.note(head, Dropped, "no node is in it")
		}
	}
	if len(sizes.items()) == 0 {
		return blocks, nil
	}
	return blocks, sizes
}
