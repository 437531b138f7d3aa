from urllib.request import urlopen

from django.http import HttpResponse
from django.urls import path


def index(request):
    return HttpResponse(urlopen("http://backend/").read())


urlpatterns = [path("", index)]
