from PySide6.QtWidgets import QApplication


def test_a_message_neither_covers_nor_moves_the_page(user):
    window = user.window
    before = window.welcome.size()
    for text in ("Saved.", "Saved again."):
        user.workspace.told.emit(text)
        QApplication.processEvents()
        assert window.messages.texts() == [text] and window.welcome.size() == before


def test_long_errors_take_room_of_their_own_and_give_it_back(user):
    window = user.window
    page, before = window.welcome, window.welcome.size()
    window.messages.complain("Cannot read /" + "x" * 400)
    window.messages.complain("Many words. " * 40)
    user.wait_for(lambda: window.messages.height() > 60)
    assert page.mapTo(window, page.rect().bottomLeft()).y() < window.messages.mapTo(window, page.pos()).y()
    assert window.width() == 1280
    user.go_to("Welcome")
    user.wait_for(lambda: page.size() == before)
