parent: head
