from urllib.request import urlopen

from celery import Celery

app = Celery("tasks", broker="redis://backend")


@app.task
def work():
    urlopen("http://backend/").read()
    urlopen("http://backend/done").read()
