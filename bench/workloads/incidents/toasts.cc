// A Qt window never deletes its labels. Each line of input adds 2,000.
#include <QtWidgets>
#include <iostream>
struct Win : QWidget {
    void showToast(int i) {
        auto *l = new QLabel(QString("saved %1").arg(i), this);
        l->show();
        l->hide();
    } // never deleteLater
};
int main(int c, char **v) {
    QApplication a(c, v);
    Win w;
    w.show();
    std::string s;
    while (getline(std::cin, s)) {
        for (int i = 0; i < 2000; i++) {
            w.showToast(i);
        }
        a.processEvents();
        std::cout << "ok" << std::endl;
    }
}
