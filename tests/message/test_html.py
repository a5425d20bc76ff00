import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.message.html import MAX_COPIES_TIMES_LENGTH
from mailfilter.message.links import MAX_LINKS, host_of
from mailfilter.message.page import MAX_TAGS
from tests.message.letters import html, letter


def hosts(digest):
    return list(dict.fromkeys(filter(None, map(host_of, digest.links.split("\n")))))


def test_html_becomes_visible_text_and_links():
    digest = html(
        "<title>t</title><style>p{}</style><script>s</script><p>pi<b>ll</b>s&amp;<!-- c"
        ' -->more</p><p>next<a href="https://shop.example/x">here</a><img'
        ' src="http://img.example/1.png">'
    )
    assert digest.text == "pills&more nexthere"
    assert digest.links == "shop.example/x\nimg.example/1.png"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("a<br>b<img>c<div></div>d<span><hr></span>e", "a b c d e"),
        ("<p>a</p>b<p>c", "a b c"),
        ("<a>a</a> <a>b</a><a>&nbsp;</a><a>c </a>d", "a b c d"),
        ("<table><tr><td>a<td>b<tr><td><b>c</b></table>d", "a b c d"),
        ('a<span style="display:block">b</span>c', "a b c"),
        ("<style>i{display:block}</style>a<i></i>b<b>c</b>", "a bc"),
        ('a<font color=white> </font>b<p style="color:#fff">x</p>c', "a b c"),
        ("<a>a</a><a></a><!-- x --><a>b</a><script> </script>c", "abc"),
        ('a<br hidden>b<u hidden> <br></u>c<div style="display:inline">d</div>e', "abcde"),
    ],
)
def test_blocks_and_spaces_part_words_and_nothing_else_does(source, text):
    assert html(source).text == text


@pytest.mark.parametrize(
    "hiding",
    [
        '<div style="DISPLAY : none"><p style="display:none">x</p>{}</div>',
        '<span style="font-size:0px">{}</span>',
        '<span style="opacity:0">{}</span>',
        '<div style="max-height:0;overflow:hidden">{}</div>',
        '<p hidden style="margin:0">{}</p>',
        '<font color="#FFFFFF">{}</font>',
        '<style>.a, #b {{ visibility: hidden }}</style><p class="a">{}</p>',
    ],
)
def test_hidden_text_is_kept_apart(hiding):
    digest = html("<p>shown</p>" + hiding.format("padding " * 50))
    assert digest.text == "shown"
    assert "padding" in digest.hidden


@pytest.mark.parametrize(
    "layout",
    [
        '<table><tr><td style="font-size:0px"><div style="font-size:14px">{}</div></table>',
        '<div style="background:#003"><p style="color:#fff">{}</p></div>',
        '<style>@media (max-width:600px) {{ .a {{ display:none }} }}</style><p class="a">{}</p>',
        '<p style="font-size:0.9em;opacity:0.8;line-height:0">{}</p>',
    ],
)
def test_ordinary_layout_hides_nothing(layout):
    assert html(layout.format("news " * 50)).text.count("news") == 50


@pytest.mark.parametrize(
    "style",
    [
        *(f"color:{ink}" for ink in ("#f4f4f4", "snow", "rgb(250 250 250)", "hsl(0,0%,97%)")),
        *(f"color:{ink}" for ink in ("transparent", "rgba(0,0,0,.03)", "#0000", "oklch(1 0 0)")),
        *(f"font-size:{size}" for size in ("0.0em", ".1rem", "5%", "1pt", "0.5mm", "0vw", "+0")),
        "font-size:calc(10px - 9px)",
        "font-size:min(1px, 2em)",
        "font:bold 0/0 serif",
        "color:#123456;background:#133557",
        "color:#fff;color:bogus",
        "color:#fff!important;color:#000",
        "background:currentColor",
        "color:#fff;background:linear-gradient(#fff,white)",
        "color:#fff;background:none",
        "--ink:#fff;color:var(--ink)",
        "-webkit-text-fill-color:transparent",
        "display:/* x */none",
        r"d\69splay:n\6f ne",
        "font-family:'a;b';display:none",
        "font-family:'a\n;display:none",
        "cursor:url(a'b);display:none",
        "cursor:url(/*[{);display:none",
        "DISPLAY:NONE ! IMPORTANT;display:block",
        "opacity:3%",
        "filter:opacity(0)",
        "transform:scale(0)",
        "position:absolute;left:-80em",
        "text-indent:-9999px",
        "margin:0 0 0 -4000px",
        "margin-left:0;margin:0 -4000px",
        "height:50px;height:0;min-height:0;overflow:auto",
        "position:absolute;clip:rect(0,0,0,0)",
        "clip-path:inset(100%)",
        "width:0.0pt;overflow:hidden",
    ],
)
def test_styles_that_hide(style):
    digest = html(f'<p>shown</p><div style="{style}">few <b>words</b></div>')
    assert (digest.text, digest.hidden) == ("shown", "few words")


@pytest.mark.parametrize(
    "sheet",
    [
        "/* layout */ .a{display:none}",
        "/* } it's { */ .a /* b */ { /* ; */ display : none }",
        "<!-- .a{display:none} -->",
        '@charset "utf-8"; @import url(x.css); .a{color:#FFF}',
        "@font-face{font-family:'x';src:url(x)} .a{font-size:0}",
        '.z{content:"}"} .a{display:none}',
        r".\61{display:none}",
        r"i.\d800 {top:0} .a{display:none}",
        "@media screen{.z{color:red} .a{display:none}}",
        "@media (min-width:1px){.a{display:none}}",
        "@media not print{.a{display:none}}",
        "@supports (display:block){.a{display:none}}",
        "@media /* @ * */ screen{@supports (top:0){.z{top:0} .a{display:none}}}",
        "@media screen{.z{top:0}; .y{top:0} .a{display:none}}",
        "@media screen{.a{display:none}} @media print{@media all{.z{top:0}} .a{display:inline}}",
        "<!-- @import 'x'; .a{display:none} --> <!-- .z{top:0}",
        "@media screen{;.y{top:0} .z{top:0};; .x{top:0} .a{display:none}}",
        "@media screen{@import 'a;b'; .z{top:0} @import url(x); .a{display:none}}",
        r"@m\65 dia scr\65 en{.a{display:none}}",
        r"i:first-\63hild:n\6ft(.z){display:none}",
        "./* b */a:/* c *//**/first-child{display:none}",
        ".a{b{top:0} display:none}",
        ".a{b:hover{top:0} display:none; u{top:0}}",
        ".a{--x:{};display:none}",
        "i/* b */.a{display:none}",
        "p::after, :is(.y, .a){display:none}",
        "p ~ div>i{display:none}",
        "div i.a{display:none} i.a{display:inline} :where(#n){display:inline}",
        "body > div i.a{display:none}",
        "p + div, .z{display:none}",
        "[title=t]{display:none}",
        "div:not(.z){display:none}",
        "div :nth-child(1){display:none}",
        "#n{display:none} .a{display:inline}",
        ":root{--x:white} .a{color:var(--x)}",
        "".join(f".z{n}{{display:none}}" for n in range(3000)) + ".a{display:none}",
    ],
    ids=lambda sheet: sheet[:40],
)
def test_sheets_that_hide(sheet):
    digest = html(f"<style>{sheet}</style><p>shown</p><div><i class=a id=n title=t>padding</i>")
    assert (digest.text, digest.hidden) == ("shown", "padding")


@pytest.mark.parametrize(
    "source",
    [
        "<body bgcolor=102030 text=#102030><font color=white>shown</font><p>padding",
        "<table bgcolor=navy><tr><td><font color=#000080>padding</font></table>shown",
        '<div style="color:#fff"><p><b>padding</b><p style="color:#000">shown',
        '<div style="font-size:40%"><div style="font-size:.4em">padding</div></div>shown',
        '<div style="font-size:0"><b style="font-size:2em;font-weight:700">padding</b></div>shown',
        '<div style="visibility:hidden">padding<p style="visibility:visible">shown',
        "shown" + "<small>" * 12 + "padding",
        "<details><summary>shown</summary>padding</details>",
        "sh<span hidden>padding</span>own",
        '<div style="color:#fff"><a name=x>padding</a></div>shown',
        "<body link=white><a href=x>padding</a>shown",
        "shown<table><tr hidden><td>padding",
        "<style>tbody>tr{color:#fff}</style>shown<table><tr><td>pad<b>ding",
        "shown<p><font color=white><p>padding" + f"<br title={'x' * 30}>" * 900,
        "shown<div hidden>" + "<div>" * 600 + "padding",
        "<style>a{color:#fff}</style>shown<a href=x>padding</a>" + f"<br title={'x' * 30}>" * 900,
    ],
    ids=lambda source: source[:40],
)
def test_what_is_inherited_hides(source):
    digest = html(source)
    assert (digest.text, digest.hidden) == ("shown", "padding")


@pytest.mark.parametrize(
    "source",
    [
        '<table background="sky.jpg"><tr><td style="color:#fff">news',
        '<div style="background:#fff url(data:image/png;base64,AA)"><p style="color:#fff">news',
        '<div style="background-image:linear-gradient(red,blue);color:#fff">news',
        "<style>.dark{background:#111}</style><div class=dark><font color=white>news",
        "<table><tr bgcolor=#00000><td><font color=white>news",
        "<style>td{font-size:0} .t{font-size:14px}</style><table><tr><td><p class=t>news",
        '<div style="font-size:0"><font size=2>news',
        '<div style="color:#fff"><a href=x>news',
        '<p style="color:#ccc;font-size:8px">news',
        '<p style="color:red;background:green">news',
        '<p style="color:#fff;text-shadow:0 0 2px #000">news',
        '<p style="font:700 14px serif;margin:-10px;height:0;mso-hide:all">news',
        '<span style="height:0;overflow:hidden">news',
        '<p style="height:0;height:auto;overflow:hidden">news',
        '<p style="max-height:0;min-height:2em;overflow:hidden">news',
        '<style>p{width:0;overflow:hidden}</style><p style="width:300px">news',
        '<style>p{margin-top:0!important}</style><p style="margin:-999px 0">news',
        '<p style="margin-left:-999px;margin:0">news',
        "<style>.a{margin:0} p{margin-left:-999px}</style><p class=a>news",
        "<style>p{max-height:0;overflow:hidden} .a{max-height:90px}</style><p class=a>news",
        '<p style="margin:0 -999px -999px 0">news',
        '<style>p{display:none}</style><p style="display:block">news',
        "<style>/* p{display:none} */ p:hover, p::after, div p{display:none}</style><p>news",
        "<style>@media (prefers-color-scheme:dark){p{color:#fff}}</style><p>news",
        "<style>@media print{@media all{i{top:0}} p{display:none}}</style><p>news",
        "<style>i + p, div > p, p > {display:none}</style><div><u><i></i><b></b><p>news",
        '<p style="display:none \'\n">news',
        '<div style="font-size:0">' + "<div>" * 600 + '<p style="font-size:14px">news',
        '<div style="font-size:0">' + "<span>" * 600 + '<p style="font-size:14px">news',
        "<style>@media screen{i{top:0}; b, p{display:none}}</style><p>news",
        "<style>@media screen{<!-- p{display:none}} ,p{display:none}</style><p>news",
        "<style>@media print,{p{display:none}}</style><p>news",
        r"<style>@media pr\69nt{p{display:none}}</style><p>news",
        "<style>p{--x:{} display:none}</style><p>news",
        "<style>p{display:none; b{top:0} display:block}</style><p>news",
        '<p style="color:rgba(0,0,0,0./**/0);background-color:#000 red">news',
        "<style media=print>p{display:none}</style><p>news",
    ],
    ids=lambda source: source[:60],
)
def test_what_a_reader_can_read_is_text(source):
    assert html(source).text == "news"


def test_text_after_a_heap_of_tags_or_blank_letters_is_read():
    assert html("<i></i>" * MAX_TAGS + "<p>fish &amp; chips").text == "fish & chips"
    assert html("fish" + "&zwnj;&nbsp;" * 9000 + "chips").text == "fish chips"


@pytest.mark.parametrize(
    "link",
    [
        "https://gate.example/?id=1&url=https%3A%2F%2Fwatch.example%2Fbuy&s=2",
        "https://gate.example/url?q=https://watch.example/buy&sa=D",
        "https://gate.example/?u=HtTpS://watch.example/buy",
        "https://gate.example/?u=https%253A%252F%252Fwatch.example%252Fbuy",
        "https://gate.example/L0/https:%2F%2Fwatch.example%2Fbuy/1/0100",
        "https://gate.example/v2/url?u=https-3A__watch.example_buy&d=Dw",
        "https://gate.example/v3/__https://watch.example/buy__;!!x$",
        "https://gate.example/ck?u=a1aHR0cHM6Ly93YXRjaC5leGFtcGxlL2J1eQ",
        "https://bank.example@gate.example/amp/s/watch.example/buy",
    ],
)
def test_a_wrapped_link_gives_its_target_and_its_wrapper(link):
    digest = html(f'<a href="{link}">x</a>')
    assert digest.links == "watch.example/buy\ngate.example"
    assert hosts(digest) == ["watch.example", "gate.example"]


@pytest.mark.parametrize(
    "source",
    [
        '<a href="ht\ttp://wat\nch.example/?a=1">x</a>',
        '<meta http-equiv=refresh content="0; http://watch.example/?a=1">',
        "<meta http-equiv=refresh content=\"1.5, URL = '//watch.example/?a=1'\">",
        "<meta http-equiv=refresh content=30>http://watch.example/?a=1",
    ],
)
def test_a_link_leads_where_a_browser_would_go(source):
    assert html(source).links == "watch.example/?a=1"


def test_a_sentence_s_punctuation_is_no_part_of_a_link():
    digest = letter("\nSee http://a.example, http://b.example! Or (http://c.example/x?y).")
    assert digest.links.split() == ["a.example", "b.example", "c.example/x?y"]


def test_a_new_host_is_kept_after_many_links():
    links = ["http://a.example/"] * 90 + ["mailto:x@c.example", "c.html", "HTTP://B.example:80"]
    digest = html("".join(f'<a href="{link}">x</a>' for link in links))
    assert hosts(digest) == ["a.example", "b.example"]


def test_a_known_host_may_still_wrap_a_new_one_after_many_links():
    links = ["http://a.example/"] * 90 + ["http://a.example/?u=http://b.example/"]
    digest = html("".join(f'<a href="{link}">x</a>' for link in links))
    assert hosts(digest) == ["a.example", "b.example"]


def test_links_that_are_not_displayed_give_way_to_the_others():
    hidden = '<img src="//c.example/x">' * MAX_LINKS
    digest = html(
        f'<p hidden>{hidden}</p><meta http-equiv=Refresh content="0;url=//a.example">'
        '<a href="//b.example">x</a>'
    )
    assert hosts(digest) == ["a.example", "b.example", "c.example"]


def test_a_long_unclosed_tag_is_copied_only_so_often_and_no_text_is_lost():
    digest = html(f"<p><a href=//a.example/{'x' * 100_000}>" + "<p>word" * 1000)
    assert digest.text.split() == ["word"] * 1000
    assert 1 < digest.measure("links") <= 1 + MAX_COPIES_TIMES_LENGTH // 100_000


_CSS = [
    "color:",
    "background:",
    "font:",
    "font-size:",
    "opacity:",
    "transform:",
    "clip:",
    "--a:",
    "var(--a)",
    "rgb(",
    "color(",
    "lab(",
    "hsl(",
    "calc(",
    "min(",
    "rect(",
    "scale(",
    "linear-gradient(",
    "url(",
    ")",
    ",",
    ";",
    "/",
    "*",
    " ",
    "-",
    "0",
    "1e999",
    "5%",
    "2em",
    "#fff",
    "none",
    "{",
    "}",
    "[",
    "]",
    "p",
    ".a",
    ">",
    "+",
    ":not(",
    ":",
    "@media ",
    "/*",
    "*/",
    "\\",
    "'",
    "!important",
]


@given(st.lists(st.sampled_from(_CSS), max_size=14).map("".join))
def test_any_css_leaves_each_word_shown_or_hidden(css):
    digest = html(f'<style>{css}</style><style>p{{{css}}}</style><p class=a style="{css}">word')
    assert digest.text + digest.hidden == "word"
