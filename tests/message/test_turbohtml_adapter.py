from mailfilter.message.turbohtml_adapter import parse_declarations, parse_rules


def test_every_declaration_is_given_in_order_with_its_name_decoded():
    parsed = parse_declarations(r"COLOR: red; c\6f lor: Bogus !important")
    assert [item[:3] for item in parsed] == [("color", "red", False), ("color", "Bogus", True)]


def test_at_rules_are_skipped_and_a_variable_keeps_its_blocks():
    rules = parse_rules("@media all{a{top:0}} b, i{--x: p{top:0;left:0} q{}}")
    assert rules == (("b, i", (("--x", "p{top:0;left:0} q{}", False),)),)
